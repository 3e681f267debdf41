"""What all the pipelines share. The package above describes it."""
