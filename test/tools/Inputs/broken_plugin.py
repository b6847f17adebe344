SIZE = 1 // 0
