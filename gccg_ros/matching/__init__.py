"""The fourth stage: where a survey lies on aerial imagery. Nothing here remembers a pose."""
