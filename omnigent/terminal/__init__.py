"""Running a team from the terminal, as a client of the API."""
