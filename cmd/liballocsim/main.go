// Command liballocsim is the library through which PyTorch allocates with a policy. Build it beside
// allocsim_torch.py, which loads it:
//
//	go build -buildmode=c-shared -o cmd/liballocsim/liballocsim.so ./cmd/liballocsim
package main

import _ "github.com/allocsim/allocsim/live/pytorch"

func main() {}
