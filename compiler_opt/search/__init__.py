"""What needs a whole link: options, flips, the schedule, and confirmation."""
