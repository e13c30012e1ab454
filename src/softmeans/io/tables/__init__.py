"""Tables as people save them: find the layout, read the numbers, and write the clusters back."""
