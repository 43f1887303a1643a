package result

import (
	"path/filepath"

	"github.com/allocsim/allocsim/internal/resulttable"
)

// Summary is a row of summary.parquet: how one policy, with its options, did over all the cases.
//
// A ratio is of the capacity that the policy needs where that was sought, and else of its footprint.
// A failure counts as an infinite ratio, so a figure that it reaches is nil.
type Summary struct {
	Spec        string `parquet:"spec" json:"spec"`
	MovesData   bool   `parquet:"moves_data" json:"moves_data"`
	NeedsFuture bool   `parquet:"needs_future" json:"needs_future"`
	// Cases counts the policy's runs, and Completed those that served every request.
	Cases     int64 `parquet:"cases" json:"cases"`
	Completed int64 `parquet:"completed" json:"completed"`
	// ComparedCases counts the cases behind the remaining figures, which are the same for every policy.
	ComparedCases int64 `parquet:"compared_cases" json:"compared_cases"`
	// Wins counts the cases in which it had or shared the first place. It is nil for a policy that
	// moves data or needs the future, which does not compete.
	Wins             *int64   `parquet:"wins" json:"wins"`
	GeomeanOverBound *float64 `parquet:"geomean_over_bound" json:"geomean_over_bound"`
	MedianOverBound  *float64 `parquet:"median_over_bound" json:"median_over_bound"`
	WorstOverBound   *float64 `parquet:"worst_over_bound" json:"worst_over_bound"`
	MeanStallNs      *float64 `parquet:"mean_stall_ns" json:"mean_stall_ns"`
	MeanBytesMoved   *float64 `parquet:"mean_bytes_moved" json:"mean_bytes_moved"`
	// BaselineCases counts the compared cases that the baseline completed, and BaselineSpec is its
	// SPEC if that is the same in them all.
	BaselineSpec        *string  `parquet:"baseline_spec" json:"baseline_spec"`
	BaselineCases       int64    `parquet:"baseline_cases" json:"baseline_cases"`
	GeomeanOverBaseline *float64 `parquet:"geomean_over_baseline" json:"geomean_over_baseline"`
	MedianOverBaseline  *float64 `parquet:"median_over_baseline" json:"median_over_baseline"`
	WorstOverBaseline   *float64 `parquet:"worst_over_baseline" json:"worst_over_baseline"`
}

// Summary returns the summary that was stored with the folder's report, best policy first. If there
// is none, the error is an fs.ErrNotExist.
func (f *Folder) Summary() ([]Summary, error) {
	return readFile(filepath.Join(f.dir, summaryFile), resulttable.ReadAll[Summary])
}

// WriteSummary replaces the folder's summary.
func (f *Folder) WriteSummary(rows []Summary) error {
	table := tableFile[Summary]{path: filepath.Join(f.dir, summaryFile)}
	if err := table.start(); err != nil {
		return err
	}
	defer table.file.Discard()
	return inTurn(func() error { return table.write(rows) }, table.finish, table.commit)
}
