"""`oddhum serve`: the machines of a site, their history and their alarms in a browser."""
