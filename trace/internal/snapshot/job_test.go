package snapshot_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/model"
)

func TestWhatASnapshotSuggestsOfItsJob(t *testing.T) {
	jobOf := func(settings pyDict, file string) (model.Job, string) {
		block := with(pyBlock(snapA, 512, 7), "frames", pyList{pyDict{"filename": file, "line": 1, "name": "f"}})
		opened := openPickle(t, with(pySnapshot(pyList{pySegment(snapA, 2*mib, block)}), "allocator_settings", settings, "external_annotations", pyList{}))
		return opened.Recorded.Job, warningsOf(opened)
	}
	job, warnings := jobOf(pyDict{
		"PYTORCH_CUDA_ALLOC_CONF": "roundup_power2_divisions:[256:1, >:4],new_key:1", "expandable_segments": true, "max_split_size": -1,
	}, `C:\job\net.py`)
	assert.Equal(t, model.Job{
		Variable: "PYTORCH_CUDA_ALLOC_CONF", Windows: true, AtLeast: model.Version{2, 4},
		Settings: []model.Setting{
			{Key: "roundup_power2_divisions", Value: "[256:1,>:4]"}, {Key: "new_key", Value: "1"}, {Key: "expandable_segments", Value: "True"},
		},
	}, job)
	assert.Contains(t, warnings, `"new_key:1", which the model does not know`)
	assert.Contains(t, warnings, "has no history")

	job, _ = jobOf(pyDict{"PYTORCH_ALLOC_CONF": "", "expandable_segments": false}, "net.py")
	assert.Equal(t, model.Job{Variable: "PYTORCH_ALLOC_CONF", Vendor: model.Intel, AtLeast: model.Version{2, 4}}, job)
	job, _ = jobOf(pyDict{"PYTORCH_CUDA_ALLOC_CONF": ""}, "HIPCachingAllocator.cpp")
	assert.Equal(t, model.AMD, job.Vendor)

	old := pySegment(snapA, 2*mib, pyDict{"size": 2 * mib, "state": "inactive"})
	assert.Equal(t, model.Job{OlderThan: model.Version{2, 1}}, openPickle(t, pyList{old}).Recorded.Job)
}

func TestJSONReadsAsThePickleDoes(t *testing.T) {
	want := openPickle(t, plainSnapshot())
	text, err := json.MarshalIndent(plainSnapshot(), "", " ")
	require.NoError(t, err)
	open := func(text string) (*trace.Trace, error) {
		path := filepath.Join(t.TempDir(), "run.json")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return trace.Open(path, trace.Options{})
	}
	withPoints := regexp.MustCompile(`(: \d{1,15})(,|\n)`).ReplaceAllString(string(text), "$1.0$2")
	for _, saved := range []string{"\ufeff" + string(text) + "\r\n", withPoints} {
		got, err := open(saved)
		require.NoError(t, err)
		assert.Equal(t, snapshotEvents(t, want), snapshotEvents(t, got))
		assert.Equal(t, want.Recorded, got.Recorded)
		assert.Equal(t, want.Stacks, got.Stacks)
	}

	for text, message := range map[string]string{
		string(text[:len(text)/2]): "cut off", `{"segments": [}`: "byte 14: this is not valid JSON",
		`{"segments": []} {}`: "more JSON follows", `{"segments": 1}`: `"segments" is an integer`,
	} {
		_, err := open(text)
		assert.ErrorContains(t, err, message)
	}
}

func FuzzJSON(f *testing.F) {
	for _, file := range append(slices.Collect(maps.Values(badSnapshots())), plainSnapshot()) {
		text, err := json.Marshal(file)
		if err == nil {
			f.Add(text)
		}
	}
	f.Add([]byte(`[{"device":0,"address":1e9,"total_size":512.0,"stream":18446744073709551615,"blocks":[{"size":512,"state":"inactive"}]}]`))
	f.Fuzz(assertSound)
}
