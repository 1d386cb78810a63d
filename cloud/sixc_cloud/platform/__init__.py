"""What every feature stands on: the database, the clock, jobs, access and pages."""
