"""Reading and writing files: tables, images and the model file."""
