"""This package gives a remote user a shell: `session` in a kept job, and `borrowed` in the job of a borrowing."""
