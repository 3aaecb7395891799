"""Side-by-side timings. Each module's ``run()`` races hepmva against its peers."""
