package snapshot_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
)

func BenchmarkOpenSnapshot(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, err := trace.Open("../../../scenarios/traces/gpt2_train.default.pickle.zst", trace.Options{})
		require.NoError(b, err)
	}
}
