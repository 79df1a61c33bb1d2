"""Every operator that Lamina loads, timed alone beside its format's own engine."""
