"""The pose of a rigid object in a photograph: every stage that needs no network."""
