"""Pictures and charts of what a network has learnt."""
