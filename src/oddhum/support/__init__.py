"""Infrastructure that every layer uses: errors, atomic writes, parallelism and progress."""
