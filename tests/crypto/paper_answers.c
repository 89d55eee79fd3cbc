/* Known answers for the papers' ciphers, on which two programs apart from this one agree. */
#include "tests/crypto/support.h"

#include "kernels/bytes.h"

#include <stdlib.h>

static const char secret_hex[] = "7c7e57fcd06e9673dd6cbff5afb8571eb69246b8ac91b330149d547f649e73d2"
                                 "579fde0056332ef389afc1667f968ca2fc1f074d8b73b152bc6e28955ea5b5ec";
static const char nonce_hex[] = "1396a2f58d2234daafa88732ac23855be721ade936de40922ca8db6f9702aba2"
                                "1d4329f33468b0040053d58748f231a7cfa8ce3d6b597f11095ed15a71ad5685";

static const struct answer {
    enum dfs_paper_id cipher;
    uint64_t first_word;
    size_t len;
    const char *sha256, *mac;
} answers[] = {
    {DFS_PAPER_MEAA, 0, 1, "19581e27de7ced00ff1ce50b2047e7a567c76b1cbaebabe5ef03f7c3017bb5b7",
     "3056f317e96c2c0df555d6301bede291ac18c43002dcb54ade1364f48b14ff3b"},
    {DFS_PAPER_MEAA, 0, 32, "84ccbf1db4398b90f8f8afbb1e171ab84e0b1dbba5706d916d5a62d43743be1d",
     "34da47eba8e5186ebc75b8f2b5211496caaf0a43b50a72d6691d814809ac721d"},
    {DFS_PAPER_MEAA, 0, 33, "9121d61ea78ef9f02b001d5c692edcaf6ec89a7018d854f75b8e039164f053aa",
     "b5d57ce9be04b9aa4790496ea481e50186c82577d48d140c231e7482f41c9ce7"},
    {DFS_PAPER_MEAA, 0, 4096, "019a2638aff4a570e95ffecab3fa850b7bd04e2fb259ae10dc56adcaec04587c",
     "16f7881b3b16d962e1eb4b6f07f4725fc7504caac6ff8062d1f930fbaab5b87e"},
    {DFS_PAPER_MEAA, 0, 16383, "0a171eb945f130c7416d90e013fd48a11c43f42cb55bb4438cca0238247b515c",
     "fb7eab87d10d47ab197726a97140a19a1df03f263ef9b3bece1c0b22e3edd7ba"},
    {DFS_PAPER_MEAA, 0, 16384, "834dbb9148bd626d07e581cbf878ed8d3a371d94ea8f207e375ee88710fea7b0",
     "d8ca14e82246b9b36df91608a45b587594d387683f5c92034363febcbac99fc9"},
    {DFS_PAPER_MEAA, 0, 200003, "816411e7a3ea0721949d5f25be5551f7bc3c11320a5dd200a168a60e62646583",
     "d70b1f7c95832a66373e71dadf6c43ffee354fd1913aff8df427a417b1280e93"},
    {DFS_PAPER_MEAA, 0, 1048581, "5be71667ede9b00abc2f1806a72365b0fd86bb8a0f765b5726721aca4e5b4b4b",
     "a96bacfebf113605d0a3beaa8952fd759ace2f72ff7ab362d433cc286004788a"},
    {DFS_PAPER_MEAA, 65024, 16384, "8c5adc0fc24bbdae9158f3df1bb9d34944eecf0a2f8a086dc3f461d2499ff67c",
     "707fc753281d946730300fb2385e69dd04af376233b32988d88fe1c0afe14760"},
    {DFS_PAPER_MEAA, 4294966784, 16384, "19b6d9a04118e500f0df772a8d7fd7d20c1b4a2af08ed4dd5b1ea3fa456b6c9b",
     "22578d04404f85fb65c0cc8bda27973425bce8dd01a4d31482ff0a8f520f0906"},
    {DFS_PAPER_MEAA, 1108101563904, 16384, "07da40d4fccc43eadaf67d7a336daca20562fc52126b2d0863e5712925fe962b",
     "dde7a565546183969aec000b82db9c2572b3a562e2c38f95433899da326e6249"},
    {DFS_PAPER_MAA, 0, 1, "c4694f2e93d5c4e7d51f9c5deb75e6cc8be5e1114178c6a45b6fc2c566a0aa8c",
     "4f00000000000000000000000000000000000000000000000000000000000000"},
    {DFS_PAPER_MAA, 0, 32, "7e90d6f4faef0c020728b175100fa8e850e69a4fcb1a283ff6eeb7778cee8bfc",
     "4f43ccb1391df2ef526d3bd593ba26211baa621ffa76fe49da1f7c24e4f34ede"},
    {DFS_PAPER_MAA, 0, 33, "e6c4d1cb29d05043bbc25466545467744630bf22fd2e3e5d6f48b97a0fdc8323",
     "e97bc6e727aa7393eb5531838d0da75da2926849e4c17f3563277672fa44cfa2"},
    {DFS_PAPER_MAA, 0, 4096, "f244870a703371e8046c5fda38f89133823e00b5dc2f3022b1bd1ef0a295acf6",
     "ebd2b894f5cb630531e7c97ab60a7213f0f840164333b47ec72539d93e7c3c4c"},
    {DFS_PAPER_MAA, 0, 16383, "4edcb4695c7d343bd73609daba3b35f412e34f0e3e92ac6469dadb44bae02681",
     "cb1b7456b4a6bf8b74f91b4a1095a286a6c2c47608d19e5c4177db6fc6aece27"},
    {DFS_PAPER_MAA, 0, 16384, "5188bdadba80ea59c2609fc80690c9cbc752812a9d22ad02d727fb38026b8fea",
     "660e4a819f4e7b92d9ec259d3b7d669f0bd7faa123395a45ec62e5b8ed460aa3"},
    {DFS_PAPER_MAA, 0, 200003, "050e22285d208650a82b295686bf34328db643e7144cf2dc15431373f7b6bbcd",
     "5b3ceb706193f1d2fe4b05c836b6c1f56aec11e923f813c2895a6e3ca9cd2093"},
    {DFS_PAPER_MAA, 0, 1048581, "86530caac95b56d56d00776b217501faf93f32e77c125b2c6506c7e356dc0288",
     "c0b2f0d764ad875e66d34fde517fdc9b5d99568164eca25e0ee99b0988befd63"},
    {DFS_PAPER_MAA, 65024, 16384, "9c3920306ecf8b5d883ea133802c2ef751b4bcd2a75172e48d3a6a64b4c8c9de",
     "b6ad147c602aa76b6161e54598ae018812de6be52df3d8cdce366726966c6779"},
    {DFS_PAPER_MAA, 4294966784, 16384, "a953aa6eae880bf7591907c24f1539d07ca0e4b6829207e90487b1898e80638a",
     "b66f3ef842a0b9aabe94df0bb64a4a80e8db48cf70ce610b4e595b4f7da50150"},
    {DFS_PAPER_MAA, 1108101563904, 16384, "925eb8b2fff6217e1ab807c4fa1f7b959aeabf8631ef33f1793035d0a25891e8",
     "cdbeb2c4d9a66e72bf2c1a82731bc7221fec1936e619eb00e13a05fc1fcdc8d4"},
    {DFS_PAPER_ORSCA, 0, 1, "a83dd0ccbffe39d071cc317ddf6e97f5c6b1c87af91919271f9fa140b0508c6c", NULL},
    {DFS_PAPER_ORSCA, 0, 32, "2c584656ef6e94151a47ba4463f7414270785d3ea5fa86d0e15a17e5efee4413", NULL},
    {DFS_PAPER_ORSCA, 0, 33, "b37d460750d376d0e1893072e41fe6c644ea845372dfb872999d8e21e6745d89", NULL},
    {DFS_PAPER_ORSCA, 0, 4096, "0267ea700d4c71ec27e27fd9f6a5114820557d9feee87e3ba10b44ce44339e34", NULL},
    {DFS_PAPER_ORSCA, 0, 16383, "d492709a52e9b442115a59d0d351b386eff2fb6bc5a2b12de017f5670bc90f89", NULL},
    {DFS_PAPER_ORSCA, 0, 16384, "2b71fd1df68b2de21107799e74c05e91caa8d375618bbf851c902074bd23c339", NULL},
    {DFS_PAPER_ORSCA, 0, 200003, "351fb082c727bb83d7b0e649e9340c582ce608faab0aec93d6ea04365f849e3e", NULL},
    {DFS_PAPER_PLBC, 0, 1, "a9253dc8529dd214e5f22397888e78d3390daa47593e26f68c18f97fd7a3876b", NULL},
    {DFS_PAPER_PLBC, 0, 32, "ee937cf7f15e1bb2102f975fb06e15a4c90d8d1f3b30ac5bb4a1267ca9247422", NULL},
    {DFS_PAPER_PLBC, 0, 33, "404d8196d56aeb7b15fb7038561c23d5992f45982d67068520d61ce91f5d1ea3", NULL},
    {DFS_PAPER_PLBC, 0, 4096, "b0778341c10a356c3b032e719155206dd0490a04f734c4a9bfd321451728743e", NULL},
    {DFS_PAPER_PLBC, 0, 16383, "ea349a7e856cd034bb5bb080b5ba62eeb135ff21619e87ae57322ab43cf4ad7f", NULL},
    {DFS_PAPER_PLBC, 0, 16384, "b6bfb745a172123495cb4e18a6798e6c89bd25937a66009e52611267a72e2bb7", NULL},
    {DFS_PAPER_PLBC, 0, 200003, "379ecf6cb92da062861dd5a3154a4a7fd857eb2a4f87f449cfd314c2af8aa3cf", NULL},
    {DFS_PAPER_PLBC, 0, 1048581, "2c4816b5bfbfaea22d094aa74a982517d179e5aa08fd0d0a5a82ab83cc0955d4", NULL},
    {DFS_PAPER_PLBC, 65024, 16384, "a7ba690fba600ab577f1284fe527b90fe5e72b649bf4826045e020d7aebaca1e", NULL},
    {DFS_PAPER_PLBC, 4294966784, 16384, "bcdb613c14112bd6e87a6c1548a1374ac340e3d2a0f8c118a0aad140f263f416",
     NULL},
    {DFS_PAPER_PLBC, 1108101563904, 16384, "a705f164492867bf765bf100ead557f01e9165fdef10f8bf1a3c26f5dbb93030",
     NULL},
};

static void check_answer(struct dfs_engine *engine, const struct answer *answer)
{
    struct dfs_paper_secret secret;
    struct dfs_paper_nonce nonce;
    from_hex(&secret, sizeof secret, secret_hex);
    from_hex(&nonce, sizeof nonce, nonce_hex);
    struct dfs_tables *tables;
    assert_int_equal(dfs_paper_tables_new(&tables, answer->cipher, &secret, &nonce, answer->len), 0);

    uint8_t *plain = new_pattern(answer->len), *text = new_pattern(answer->len);
    uint8_t mac[DFS_MAC_LEN], mac_again[DFS_MAC_LEN];
    struct dfs_span encrypt = {text, plain, answer->len, answer->first_word, false};
    assert_int_equal(dfs_paper_run(engine, mac, tables, &encrypt), 0);
    assert_sha256_equal(text, answer->len, answer->sha256);
    if (answer->mac)
        assert_hex_equal(mac, sizeof mac, answer->mac);
    else
        assert_zeroed(mac, sizeof mac);

    struct dfs_span decrypt = {text, text, answer->len, answer->first_word, true};
    assert_int_equal(dfs_paper_run(engine, mac_again, tables, &decrypt), 0);
    assert_memory_equal(text, plain, answer->len);
    assert_memory_equal(mac_again, mac, sizeof mac);
    free(plain);
    free(text);
    dfs_paper_tables_free(tables);
}

void check_paper_answers(struct dfs_engine *engine)
{
    struct dfs_engine_status status = {.mode = DFS_ENGINE_CPU};
    if (engine)
        dfs_engine_status(&status, engine);
    for (size_t i = 0; i < DFS_COUNT(answers); i++)
        if (status.mode != DFS_ENGINE_GPU || answers[i].cipher != DFS_PAPER_MAA)
            check_answer(engine, &answers[i]);
}
