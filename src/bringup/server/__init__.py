"""The server of a lab: what starts runs, what keeps them going, and the API and pages that show them."""
