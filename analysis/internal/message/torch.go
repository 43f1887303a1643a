package message

import (
	"regexp"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// passageLength is more than PyTorch's message takes, with a sentence for each of dozens of processes.
const passageLength = 4 << 10

var (
	torchStart = regexp.MustCompile(`(CUDA|HIP|XPU|NPU|MLU|MUSA) +out of memory`)
	// filler is what wrapping or quoting puts into a message. A terminal breaks a line anywhere, even
	// in a number, so the phrases are matched with all blank space taken out.
	filler = regexp.MustCompile(`\[rank\d+\]:|(?m:^E )|\\n|[\s>#*│]`)

	requested = phrase(`Tried to allocate SIZE`)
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
}

func (r *reader) takeTorch(line string) {
	for strings.Contains(line, "out of memory") {
		at := torchStart.FindStringSubmatchIndex(line)
		if at == nil {
			break
		}
		r.extendTorch(line[:at[0]])
		r.endTorch()
		r.takeFrame(line[:at[0]])
		r.torch = &passage{Message: r.begin("torch")}
		r.torch.FromTorch = true
		r.torch.Job.Vendor = map[string]model.Vendor{"HIP": model.AMD, "XPU": model.Intel, "NPU": model.Huawei}[line[at[2]:at[3]]]
		line = line[at[1]:]
	}
	r.extendTorch(line)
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
	if r.torch != nil {
		readTorch(r.torch.Message, filler.ReplaceAllString(r.torch.text.String(), ""))
		r.keep(r.torch.Message)
		r.torch = nil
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
