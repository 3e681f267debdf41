"""Host GitHub's own runner in sandboxes, with leased devices, for `bringup runner`."""
