"""What devices say of their models' inputs, and what models make of stored history."""
