package result

// Sample is a row of timeline.parquet: the state after one event. A run has a bounded number of
// samples, in order of event, among them the highest point of each stretch of the trace.
type Sample struct {
	RunID string `parquet:"run_id,dict"`
	// Event is the number of events replayed so far, which is the same for every policy.
	Event          int64 `parquet:"event,delta"`
	TimeNs         int64 `parquet:"time_ns,delta"`
	RequestedBytes int64 `parquet:"requested_bytes"`
	BytesInUse     int64 `parquet:"bytes_in_use"`
	PoolBytes      int64 `parquet:"pool_bytes"`
	// The remaining columns are filled only in the samples that end a stretch.
	LargestFreeBlockBytes *int64   `parquet:"largest_free_block_bytes"`
	InternalFragmentation *float64 `parquet:"internal_fragmentation"`
	ExternalFragmentation *float64 `parquet:"external_fragmentation"`
	// BytesMoved, StallNs, TotalOperations and EnergyJoules are totals so far.
	BytesMoved      *int64   `parquet:"bytes_moved"`
	StallNs         *int64   `parquet:"stall_ns"`
	TotalOperations *int64   `parquet:"total_operations"`
	EnergyJoules    *float64 `parquet:"energy_joules"`
	// ThroughputGOPS and PowerWatts are means, and AllocLatencyMaxNs the maximum, over the stretch.
	ThroughputGOPS    *float64 `parquet:"throughput_gops"`
	PowerWatts        *float64 `parquet:"power_watts"`
	AllocLatencyMaxNs *int64   `parquet:"alloc_latency_max_ns"`
}

// Cell is a row of layout.parquet: a rectangle of the address-against-time map. It shows the
// state at its end, over the stretch since the previous column. The address axis is the pool with
// its regions laid end to end, oldest first, so its height is pool_bytes.
type Cell struct {
	RunID       string `parquet:"run_id,dict"`
	StartEvent  int64  `parquet:"start_event,delta"`
	EndEvent    int64  `parquet:"end_event,delta"`
	StartNs     int64  `parquet:"start_ns,delta"`
	EndNs       int64  `parquet:"end_ns,delta"`
	OffsetBytes int64  `parquet:"offset_bytes"`
	SizeBytes   int64  `parquet:"size_bytes"`
	// RequestedBytes is how much of the cell holds bytes that the program asked for.
	RequestedBytes int64 `parquet:"requested_bytes"`
}

// Phase is a row of profiles.parquet: all the phases, or all the operations, of one name.
type Phase struct {
	RunID string `parquet:"run_id,dict"`
	// Kind is "phase" or "operation".
	Kind  string `parquet:"kind,dict"`
	Name  string `parquet:"name"`
	Count int64  `parquet:"count"`
	Profile
}

// Allocation is a row of allocations.parquet: one request, and where it was first placed.
type Allocation struct {
	RunID string `parquet:"run_id,dict"`
	ID    string `parquet:"id"`
	// Event is the index of the request's event; it is nil for a block that was live before the history.
	Event          *int64 `parquet:"event"`
	Stream         uint64 `parquet:"stream"`
	RequestedBytes int64  `parquet:"requested_bytes"`
	// Address and BlockBytes are nil if the request failed or was placed outside the SRAM.
	Address    *uint64 `parquet:"address"`
	BlockBytes *int64  `parquet:"block_bytes"`
	AllocNs    int64   `parquet:"alloc_ns"`
	LatencyNs  int64   `parquet:"latency_ns"`
	// FreeNs is when its free completed, if it did.
	FreeNs *int64 `parquet:"free_ns"`
}
