"""Side tables: finding their keys, and turning them into columns of train, test and new rows."""
