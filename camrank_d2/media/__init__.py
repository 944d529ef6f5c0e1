"""Reading photos, label images, videos and their EXIF data. No torch."""
