package serving_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/trace"
)

// FuzzSpecs checks that a policy, a generator or a pool reads the same from the text that results store.
func FuzzSpecs(f *testing.F) {
	for _, info := range serving.List() {
		for _, option := range info.Options {
			f.Add(info.Name + ":" + option.Key + "=" + option.Default)
		}
	}
	for _, seed := range []string{"oracle:allocator=[torch:roundup_power2_divisions:[4:2,>:8]]", "chat:rate=1e-3,pause=1.5s", "28,000", "device"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, canonical := range []func(string) (string, error){
			serving.GeneratedName,
			func(text string) (string, error) { p, err := serving.ParsePolicy(text); return p.String(), err },
			func(text string) (string, error) { p, err := serving.ParsePool(text); return p.String(), err },
		} {
			if first, err := canonical(text); err == nil {
				second, err := canonical(first)
				require.NoError(t, err)
				require.Equal(t, first, second)
			}
		}
	})
}

// FuzzServeALog checks that every request of a log that opens is served or counted as one that cannot be.
func FuzzServeALog(f *testing.F) {
	f.Add(`{"timestamp":0,"input_length":40,"output_length":9,"hash_ids":[1,2,3]}
{"timestamp":9,"input_length":33,"output_length":70,"hash_ids":[1,2,4]}{"timestamp":1e9,"input_length":999,"output_length":1}`, uint8(0))
	f.Add(`[{"chat_id":1,"timestamp":0.5,"input_length":17,"output_length":2,"hash_ids":["a","a"]}]`, uint8(1))
	f.Add("Timestamp,Model,Request tokens,Response tokens\n7,a,40,60\n5,b,50,50\n4e9,b,0,1\n", uint8(2))
	f.Add("TIMESTAMP,ContextTokens,GeneratedTokens\n1970-01-01 00:00:00,9,1\n2096-01-01 00:00:00.5,9,300\n", uint8(3))
	path := filepath.Join(f.TempDir(), "log")
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		traffic, err := serving.Open(path, trace.Limits{Decompressed: 1 << 20})
		if err != nil {
			require.ErrorContains(t, err, path)
			return
		}
		config := serving.Config{Traffic: traffic, Pool: serving.Pool{Blocks: 10}, Settings: serving.DefaultSettings()}
		config.Settings.MaxModelLen = 128
		config.Policy, err = serving.ParsePolicy([]string{"vllm", "vllm:eviction=farthest", "oracle", "vllm:eviction=lfu"}[choice%4])
		require.NoError(t, err)
		if _, err := config.RunID(); err != nil {
			return
		}
		row, err := serving.Run(t.Context(), config)
		require.NoError(t, err)
		require.EqualValues(t, traffic.Len(), row.Requests+row.RejectedRequests)
	})
}
