"""Drive the scheduler: start what it asks for, settle what runs contend for, and keep the record."""
