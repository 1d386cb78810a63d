"""The people and scripts that use the cloud: who they are, what they may do, and what they did."""
