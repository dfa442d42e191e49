"""What a fit answers, and how it scores. `api` and `report` both build on this."""
