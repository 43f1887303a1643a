package policies

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/policies/internal/planner"
	"github.com/allocsim/allocsim/units"
)

func TestWriteCSVQuotesIDs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.csv")
	plan := OfflinePlan{buffers: []planner.Buffer{{ID: `a,"b"`, Lower: -1, Upper: 2, Size: 3}}, offsets: []units.Bytes{4}}
	require.NoError(t, plan.WriteCSV(path))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "id,lower,upper,size,offset\n\"a,\"\"b\"\"\",-1,2,3,4\n", string(text))
}

func TestWriteCSVKeepsAlignments(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.csv")
	plan := OfflinePlan{buffers: []planner.Buffer{{ID: "a", Upper: 2, Size: 3, Alignment: 64}}, offsets: []units.Bytes{128}}
	require.NoError(t, plan.WriteCSV(path))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "id,lower,upper,size,offset,alignment\na,0,2,3,128,64\n", string(text))
}
