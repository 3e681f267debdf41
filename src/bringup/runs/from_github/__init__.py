"""Find the commit, the event and the jobs of a run on GitHub, for `bringup run URL`."""
