package gen

// For the tests that replay a trace, which must lie outside this package since sim imports it.
var MustGenerate, EventsOf = generate, eventsOf
