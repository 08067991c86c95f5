string stage
float64 ms
