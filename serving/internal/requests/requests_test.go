package requests

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/units"
)

const (
	ms       = units.Millisecond
	mooncake = `{"timestamp": 0, "input_length": 600, "output_length": 5, "hash_ids": [0, 1]}
{"timestamp": 1500, "input_length": 20, "output_length": 1, "hash_ids": [18446744073709551615]}
`
	bailian = `{"chat_id": 7, "parent_chat_id": -1, "timestamp": 61.114, "input_length": 17, "output_length": 9, "type": "text", "turn": 1, "hash_ids": [4, 4]}` + "\n"
	azure   = "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 23:59:59.9799600,4808,10\r\n2023-11-17 00:00:00.0319500,3180,8"
	burst   = "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n" +
		"5,a,1,ChatGPT,472,18,490,Conversation log\n45,b,0,ChatGPT,1087,0,1087,API log\n118.5,,2,GPT-4,417,276,693,API log\n"
)

func read(text string) (*Log, error) {
	return Read(infile.FromBytes("log", []byte(text), infile.Limits{}))
}

var clean = map[string]Log{
	mooncake: {Format: "mooncake", HashBlockTokens: 512, Lines: []int64{1, 2}, Requests: []Request{
		{0, 600, 5, []uint64{0, 1}, ""}, {1500 * ms, 20, 1, []uint64{1<<64 - 1}, ""},
	}},
	bailian: {Format: "qwen-bailian", HashBlockTokens: 16, Lines: []int64{1}, Requests: []Request{{61114 * ms, 17, 9, []uint64{4, 4}, ""}}},
	azure:   {Format: "azure", HashBlockTokens: 512, Lines: []int64{2, 3}, Requests: []Request{{0, 4808, 10, nil, ""}, {51 * ms, 3180, 8, nil, ""}}},
	burst: {
		Format: "burstgpt", HashBlockTokens: 512, Lines: []int64{2, 4},
		Requests: []Request{{5000 * ms, 472, 18, nil, "ChatGPT"}, {118500 * ms, 417, 276, nil, "GPT-4"}},
		Warnings: []string{"Failed requests, which have no response tokens, are left out: 1 of 3."},
	},
}

func TestEachFormat(t *testing.T) {
	for text, want := range clean {
		log, err := read(text)
		require.NoError(t, err)
		assert.Equal(t, want, *log)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	swap := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	variants := map[string][]string{
		mooncake: {
			"[\n" + swap(mooncake, "}\n{", "},\n{") + "]\n", swap(mooncake, ", ", ",\n  "), swap(mooncake, "600", "600.0", "1500", `"1500"`, "[0, 1]", `["0", 1.0]`),
			"# a comment\n```json\n" + mooncake + "```\n", swap(mooncake, "{", "{\"note\": \"caf\xe9\", "),
		},
		azure: {
			swap(azure, ",", ";", ".", ","), swap(azure, "00,", "00+00:00,"), swap(azure, "17 00", "17T02", "9500,", "9500+02:00,"), swap(azure, "-", "/"),
			swap(azure, "2023-11-16 23:59:59.9799600", "11/16/2023 11:59:59.9799600 PM", "2023-11-17", "17/11/2023"), swap(azure, "2023-11-16", "16.11.2023", "2023-11-17", "17 Nov 2023"),
			swap(azure, "4808", `"4,808"`), "Exported\r\n\r\n" + azure, swap(azure, "10\r\n", "10\r\nTIMESTAMP,ContextTokens,GeneratedTokens\r\n"),
		},
		burst: {swap(burst, ",", "\t"), swap(burst, ",", ";", ".", ","), swap(burst, "Request tokens", "request_tokens"), swap(burst, "GPT-4", "GPT-4\x00")},
	}
	for text, want := range clean {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, variant := range append(variants[text], "\ufeff"+text, utf16, swap(text, "\r", "", "\n", "\r\n\r\n"), strings.TrimSpace(text)) {
			log, err := read(variant)
			require.NoError(t, err, variant)
			assert.Equal(t, want.Requests, log.Requests, variant)
		}
	}
}

func TestATimeThatCouldBeMisreadIsNamed(t *testing.T) {
	const header = "Timestamp;Request tokens;Response tokens\n"
	for rows, want := range map[string]struct {
		arrival units.Nanos
		warning string
	}{
		"1.118;1.087;5": {1118 * units.Second, "In column Timestamp, a mark that could separate thousands or decimals, as in 1,024, was read as separating thousands"},
		"1,118;1.087;5": {1118 * ms, "separating decimals"},
		"1,118;7;5":     {1118 * ms, "separating decimals"},
		"1,23E+06;7;5":  {1_230_000 * units.Second, "have probably lost digits"},
	} {
		log, err := read(header + rows + "\n")
		require.NoError(t, err)
		assert.Equal(t, want.arrival, log.Requests[0].Arrival, rows)
		assert.Contains(t, strings.Join(log.Warnings, " "), want.warning, rows)
	}
}

func TestDatesThatLostTheirFractionsAreNamed(t *testing.T) {
	log, err := read(strings.NewReplacer(".9799600", "", ".0319500", "").Replace(azure))
	require.NoError(t, err)
	assert.Contains(t, strings.Join(log.Warnings, " "), "Every time is a whole second")
}

var bad = map[string]string{
	"version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
	"PK\x03\x04\x00":                                     "save the sheet as CSV",
	mooncake + `{"timestamp": 2, "input_len`:             "line 3: the file is cut off",
	mooncake + "\n{oops}\n":                              "line 4: it is not valid JSON",
	mooncake + "17\n":                                    "line 3: a request is a JSON object",
	mooncake + bailian:                                   "line 3: some requests have a chat_id",
	"[" + bailian + "][]":                                "line 2: more follows",
	"[" + bailian:                                        "line 2: the file is cut off",
	strings.Replace(mooncake, "20", "-20", 1):            "line 2: input_length -20 is not a whole number",
	strings.Replace(mooncake, "output_length", "out", 1): "line 1: output_length is missing",
	strings.Replace(mooncake, "1500", `"noon"`, 1):       `line 2: timestamp "noon" is not a number`,
	strings.Replace(mooncake, "1500", "1.7e18", 1):       "line 2: timestamp 1.7e18 is too large",
	strings.Replace(mooncake, "[0, 1]", "[0, 1.5]", 1):   "line 1: hash_ids has 1.5",
	strings.Replace(mooncake, "[0, 1]", `"[0, 1]"`, 1):   "line 1: hash_ids is not a list",
	strings.Replace(mooncake, `"input_length": 20,`, `"input_length":1,"input_length":2,`, 1): "line 2: it is not valid JSON: duplicate",
	strings.Replace(azure, "2023-11-17 00:", "", 1):                                           `row 3: TIMESTAMP "00:00.0319500" is not a date and time`,
	strings.Replace(azure, "2023-11-16", "01/02/2023", 1):                                     "could have the day or the month first",
	strings.Replace(azure, "3180", "", 1):                                                     "row 3: ContextTokens is missing",
	strings.Replace(azure, "4808", "4,808", 1):                                                "row 2: it has 4 cells",
	strings.TrimSuffix(azure, "80,8"):                                                         "row 3: the file is cut off",
	strings.Replace(burst, "Response", "Reply", 1):                                            `column "Response tokens" is missing`,
	strings.Replace(burst, "45,", "-45,", 1):                                                  `row 3: Timestamp "-45" is negative`,
	"TIMESTAMP,ContextTokens,GeneratedTokens\n":                                               "holds no request",
	"op,id,size\nalloc,1,2\n":                                                                 "not a log of requests",
	"":                                                                                        "the file is empty",
}

func TestABadRowGetsItsPlaceAndCause(t *testing.T) {
	for text, want := range bad {
		_, err := read(text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	for text := range clean {
		f.Add(text)
	}
	for text := range bad {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		log, err := read(text)
		if err != nil {
			return
		}
		require.Len(t, log.Lines, len(log.Requests))
		for _, r := range log.Requests {
			require.True(t, r.Arrival >= 0 && r.Arrival <= Latest+units.Second && min(r.PromptTokens, r.OutputTokens) >= 0 && max(r.PromptTokens, r.OutputTokens) <= MaxTokens, "%+v", r)
		}
	})
}

func TestChatFollowsItsOptions(t *testing.T) {
	generate := func(spec string) []Request {
		chat, _, err := ParseChat(spec)
		require.NoError(t, err)
		return chat.Generate().Requests
	}
	single := generate("chat:requests=20000,turns=1,rate=50,system_prompts=3,system_tokens=100,message_tokens=40,answer_tokens=70")
	var prompts, answers int
	systems := map[uint64]bool{}
	for _, r := range single {
		prompts, answers, systems[r.HashIDs[0]] = prompts+r.PromptTokens, answers+r.OutputTokens, true
		require.Len(t, r.HashIDs, r.PromptTokens/16)
	}
	assert.InEpsilonSlice(t, []float64{140, 70, 400}, []float64{float64(prompts) / 20000, float64(answers) / 20000, single[19999].Arrival.Seconds()}, 0.03)
	assert.Len(t, systems, 3)

	// Conversations are far apart here, so each one's turns are neighbours.
	turns, later := generate("chat:requests=4000,rate=0.001,pause=1ms,turns=5,context_tokens=1000000"), 0
	for i, r := range turns[1:] {
		if before := turns[i]; r.Arrival-before.Arrival < 20*ms && r.PromptTokens > before.PromptTokens+before.OutputTokens {
			require.Equal(t, before.HashIDs, r.HashIDs[:len(before.HashIDs)])
			later++
		}
	}
	assert.InEpsilon(t, 3200, later, 0.03)
	assert.False(t, slices.ContainsFunc(generate("chat:context_tokens=700"), func(r Request) bool { return r.PromptTokens+r.OutputTokens > 700 || r.OutputTokens < 1 }))
	assert.Equal(t, generate("chat:seed=2"), generate("chat:seed=2"))
	assert.NotEqual(t, generate("chat:seed=2"), generate("chat"))
}
