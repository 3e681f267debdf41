"""This package signs people in with GitHub or Gitea, and keeps their roles in step with their rights there."""
