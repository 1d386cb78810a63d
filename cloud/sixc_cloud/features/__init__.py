"""A folder for each feature, with its tables, logic, routes and pages."""
