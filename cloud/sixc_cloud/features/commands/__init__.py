"""Switching outputs, resetting latches and capturing waveforms."""
