package result

import "path/filepath"

const accountingFile = "accounting.parquet"

// Account is a row of accounting.parquet: the pool after some events, with each byte in one part.
type Account struct {
	RunID string `parquet:"run_id,dict"`
	// Event is the number of events replayed so far.
	Event int64 `parquet:"event,delta"`
	// The parts are those of advice.Parts.
	LiveBytes       int64 `parquet:"live_bytes"`
	RoundingBytes   int64 `parquet:"rounding_bytes"`
	PendingBytes    int64 `parquet:"pending_bytes"`
	PinnedBytes     int64 `parquet:"pinned_bytes"`
	IdleCacheBytes  int64 `parquet:"idle_cache_bytes"`
	IdleStreamBytes int64 `parquet:"idle_stream_bytes"`
	IdlePoolBytes   int64 `parquet:"idle_pool_bytes"`
}

// Accounting returns the accounts of the given runs, or of all if none is given, in stored order.
// If the folder was written without them, the error is an fs.ErrNotExist.
func (f *Folder) Accounting(runIDs ...string) ([]Account, error) {
	return readDetail[Account](filepath.Join(f.dir, accountingFile), runIDs)
}
