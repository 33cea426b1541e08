// Many tilings include this and use none of it. One that does needs the real header, through its include folders.
#pragma once
namespace nlohmann { class json; }
