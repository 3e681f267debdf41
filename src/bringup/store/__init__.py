"""What bringup keeps between runs, all of it under $BRINGUP_HOME."""
