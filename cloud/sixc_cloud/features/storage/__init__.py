"""The store's size, its retention and its backup."""
