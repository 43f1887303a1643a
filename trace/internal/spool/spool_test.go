package spool

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// The batches are drawn by reflection, so a new field that pack leaves out fails here.
func TestUnpackUndoesPack(t *testing.T) {
	var u unpacker
	rapid.Check(t, func(t *rapid.T) {
		batch := rapid.Make[model.Batch]().Draw(t, "batch")
		batch.Events = append(batch.Events, make([]model.Event, rapid.IntRange(1, 2*tileLength).Draw(t, "blanks"))...)
		slices.Reverse(batch.Events)
		if len(batch.IDs) == 0 {
			batch.IDs = nil
		}
		if len(batch.Work) == 0 {
			batch.Work = nil
		}
		for i := range batch.Work {
			if len(batch.Work[i].Buffers) == 0 {
				batch.Work[i].Buffers = nil
			}
		}
		require.Equal(t, &batch, u.unpack(pack(nil, &batch)))
	})
}

// countedSource yields its batches and then its error, if any, and counts its walks.
type countedSource struct {
	batches []*model.Batch
	err     error
	walks   int
}

func newCountedSource() *countedSource {
	s := &countedSource{}
	for i := range 200 {
		s.batches = append(s.batches, &model.Batch{Events: []model.Event{
			{Op: model.Alloc, Time: units.Nanos(i), Size: units.Bytes(i) << 20}, {Op: model.Free, Time: units.Nanos(i)},
		}})
	}
	return s
}

func (s *countedSource) walk(yield func(*model.Batch, error) bool) {
	s.walks++
	for _, batch := range s.batches {
		if !yield(batch, nil) {
			return
		}
	}
	if s.err != nil {
		yield(nil, s.err)
	}
}

func collect(source model.Source) (batches []*model.Batch, err error) {
	for batch, err := range source {
		if err != nil {
			return batches, err
		}
		batches = append(batches, &model.Batch{Events: slices.Clone(batch.Events)})
	}
	return batches, nil
}

func TestSourceIsWalkedOnce(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no files without a name")
	}
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	for _, budget := range []units.Bytes{0, units.KiB, units.MiB} {
		source := newCountedSource()
		spooled := Once(source.walk, budget)
		check := func() {
			got, err := collect(spooled)
			assert.NoError(t, err)
			assert.Equal(t, source.batches, got)
		}
		check()
		for range spooled {
			break
		}
		var walks sync.WaitGroup
		walks.Go(check)
		walks.Go(check)
		walks.Wait()
		assert.Equal(t, 1, source.walks)
		left, err := os.ReadDir(folder)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func TestWithoutTemporaryFolderEachWalkGoesToTheSource(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	source := newCountedSource()
	spooled := Once(source.walk, units.KiB)
	for range 2 {
		got, err := collect(spooled)
		require.NoError(t, err)
		assert.Equal(t, source.batches, got)
	}
	assert.Equal(t, 2, source.walks)
}

func TestUnfinishedWalkIsNotKept(t *testing.T) {
	source := newCountedSource()
	source.err = errors.New("damaged")
	failed, stopped := Once(source.walk, units.MiB), Once(source.walk, units.MiB)
	for range stopped {
		break
	}
	for _, spooled := range []model.Source{failed, failed, stopped} {
		got, err := collect(spooled)
		require.ErrorIs(t, err, source.err)
		assert.Equal(t, source.batches, got)
	}
}
