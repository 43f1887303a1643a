package trace

func (s *snapshot) inferPools() {}
