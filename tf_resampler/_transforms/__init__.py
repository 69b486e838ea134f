"""`Transform`, and the code that applies one to images, masks, keypoints and boxes."""
