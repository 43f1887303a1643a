package message

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const (
	devices      = `(CUDA|HIP|XPU|NPU|MLU|MUSA)`
	requestWords = "Tried to allocate"
)

// passageLength is more than PyTorch's message takes, with a sentence for each of dozens of processes.
const passageLength = 4 << 10

var (
	torchStart   = regexp.MustCompile(devices + ` +out of memory|` + requestWords)
	wrappedStart = phrase(devices + `out of memory\.$`)
	rankLabel    = regexp.MustCompile(`\[rank\d{1,5}\]`)
	deviceIndex  = regexp.MustCompile(`[GN]PU\d{1,3}`)
	// filler is what wrapping or quoting puts into a message. A terminal breaks a line anywhere, even
	// in a number, so the phrases are matched with all blank space taken out.
	filler = regexp.MustCompile(`\[rank\d+\]:|(?m:^E )|\\n|[\s>#*│]`)

	requested = phrase(requestWords + ` SIZE`)
	allowed   = phrase(`SIZE allowed`)
	// From PyTorch 2.1, which spelt "capacty".
	hasTotal    = phrase(`total capaci?ty of SIZE`)
	isFree      = phrase(`of which SIZE is free`)
	isAllocated = phrase(`SIZE is allocated by`)
	inPools     = phrase(`with SIZE allocated in private pools`)
	unallocated = phrase(`and SIZE is reserved by`)
	// Before 2.1, and torch_npu's. The oldest releases give the cached bytes in place of the reserved.
	total            = phrase(`SIZE total capacity;`)
	alreadyAllocated = phrase(`SIZE already allocated`)
	free             = phrase(`SIZE free;`)
	reserved         = phrase(`SIZE reserved in total`)
	cached           = phrase(`SIZE cached\)`)
)

func phrase(words string) *regexp.Regexp {
	return regexp.MustCompile(strings.NewReplacer(" ", "", "SIZE", `(\d+(?:[.,]\d\d?)?)(bytes|[KMGT]iB)`).Replace(words))
}

// passage is the text from the start of one of PyTorch's messages.
type passage struct {
	*advice.Message
	text strings.Builder
	// device is the first of the opening words, or "" if they were not copied. rank is the launcher's label of the line.
	device, rank string
}

func (p *passage) squeezed() string { return filler.ReplaceAllString(p.text.String(), "") }

func (r *reader) takeTorch(line string) {
	rest := line
	for strings.Contains(rest, "out of memory") || strings.Contains(rest, requestWords) {
		at := torchStart.FindStringSubmatchIndex(rest)
		if at == nil {
			break
		}
		before := rest[:at[0]]
		r.extendTorch(before)
		switch {
		case at[2] >= 0:
			r.beginTorch(before, rest[at[2]:at[3]])
		case r.torch == nil || requested.MatchString(r.torch.squeezed()):
			r.beginAtRequest(before)
		}
		r.extendTorch(rest[at[0]:at[1]])
		rest = rest[at[1]:]
	}
	r.extendTorch(rest)
	r.previous = line
}

// beginTorch starts a message. before is what precedes it on its line.
func (r *reader) beginTorch(before, device string) {
	r.endTorch()
	r.takeFrame(before)
	r.torch = &passage{Message: r.begin("torch"), device: device, rank: rankLabel.FindString(before)}
	r.torch.FromTorch = true
	r.torch.Job.Vendor = map[string]model.Vendor{"HIP": model.AMD, "XPU": model.Intel, "NPU": model.Huawei}[device]
}

// beginAtRequest starts a message whose opening words are missing, or were wrapped from the line before.
func (r *reader) beginAtRequest(before string) {
	joined := r.previous + before
	found := wrappedStart.FindStringSubmatch(filler.ReplaceAllString(joined[max(len(joined)-passageLength, 0):], ""))
	if found == nil {
		r.beginTorch(before, "")
		return
	}
	if r.beginTorch(joined, found[1]); !strings.Contains(before, found[1]) {
		r.torch.Line = max(r.line-1, 1)
	}
}

func (r *reader) extendTorch(text string) {
	if r.torch == nil {
		return
	}
	if r.torch.text.WriteString(text[:min(len(text), passageLength)]); r.torch.text.Len() >= passageLength {
		r.endTorch()
	}
}

func (r *reader) endTorch() {
	p := r.torch
	if r.torch = nil; p == nil {
		return
	}
	text := p.squeezed()
	// Other allocators say "Tried to allocate" too, so without the opening words it takes PyTorch's figures.
	if readTorch(p.Message, text); p.device != "" || p.DeviceBytes > 0 {
		r.keep(p.Message, cmp.Or(p.rank, deviceIndex.FindString(text)))
	}
}

func readTorch(m *advice.Message, text string) {
	figure := func(wordings ...*regexp.Regexp) (units.Bytes, bool) {
		for _, wording := range wordings {
			if found := wording.FindStringSubmatch(text); found != nil {
				return size(m, found[1], found[2]), true
			}
		}
		return 0, false
	}
	m.DeviceBytes, _ = figure(hasTotal, total)
	m.Slack = 0 // the total enters no sum
	m.Request, _ = figure(requested)
	m.Limit, _ = figure(allowed)
	if left, ok := figure(isFree, free); ok {
		m.DeviceFree = &left
	}
	switch {
	case m.Job.Vendor == model.Huawei: // torch_npu has the old wording in every release.
		m.Policy = "torch-npu"
	case hasTotal.MatchString(text):
		m.Job.AtLeast = model.Version{2, 1}
	case total.MatchString(text):
		m.Job.OlderThan = model.Version{2, 1}
	}
	allocated, hasAllocated := figure(isAllocated, alreadyAllocated)
	idle, hasIdle := figure(unallocated, cached)
	if all, ok := figure(reserved); ok {
		idle, hasIdle = max(all-allocated, 0), true
	}
	if hasAllocated && hasIdle {
		// What PyTorch calls allocated in private pools is their free memory, which it adds to the live bytes.
		pools, _ := figure(inPools)
		m.Pool = &advice.Parts{Live: max(allocated-pools, 0), IdlePool: pools, Unseen: idle}
	}
}
