"""This package keeps the server's clones, and reads their workflows and what their forges allow."""
