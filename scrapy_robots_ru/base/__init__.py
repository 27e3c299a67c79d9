"""What every part uses: settings, meta keys, events and the clock."""
