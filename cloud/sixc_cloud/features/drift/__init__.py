"""What devices say of their models' inputs."""
