"""The public `Model`: fitting, scoring, editing and summaries."""
