string category
# x1, y1, x2, y2 in fractions of the bundle's virtual camera.
float64[4] box
# The bounds of the same region in pixels of the input image.
float64[4] box_px
