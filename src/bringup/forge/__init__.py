"""Git: the checkout that bringup was started in, and mirrors of other repositories."""
