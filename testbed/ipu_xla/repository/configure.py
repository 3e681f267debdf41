"""Tell where the build looks for the Poplar SDK."""

import os

print(os.environ.get("TF_POPLAR_BASE", "TF_POPLAR_BASE is not set"))
