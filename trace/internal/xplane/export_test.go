package xplane

var Sample = jaxSample
