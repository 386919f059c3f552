from experiments import fan_directory, in_process_jobs  # noqa: F401
